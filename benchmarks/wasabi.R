# Times WASABI's algorithm (Balocchi and Wade 2025) on one posterior, for partitions.py.
# It is written from the method's description, with salso for every search and every distance.
# Usage and output are those of partitions.R. A job is PARTICLES:RUNS, where RUNS is salso's, and
# the partition printed is that of the particles, one after another.
suppressMessages(library(salso))
args <- commandArgs(trailingOnly = TRUE)
shape <- as.integer(args[2:3])
cores <- as.integer(args[4])
draws <- matrix(readBin(args[1], "integer", prod(shape)), shape[1], byrow = TRUE) + 1L

distances <- function(particles, some) sapply(particles, function(one) VI(one, some))

seeded <- function(n_particles) {
  some <- draws[seq(1, nrow(draws), 10), ]
  particles <- list(some[sample(nrow(some), 1), ])
  while (length(particles) < n_particles) {
    nearest <- pmax(apply(distances(particles, some), 1, min), 0)
    particles <- c(particles, list(some[sample(nrow(some), 1, prob = nearest), ]))
  }
  particles
}

# Gives each draw to its nearest particle and searches each group, until the distance settles.
iterate <- function(particles, take, most, runs) {
  before <- Inf
  for (iteration in seq_len(most)) {
    some <- take()
    nearest <- max.col(-distances(particles, some))
    total <- 0
    for (index in unique(nearest)) {
      group <- some[nearest == index, , drop = FALSE]
      found <- suppressWarnings(salso(group, VI(), nRuns = runs, nCores = cores))
      particles[[index]] <- as.integer(found)
      total <- total + attr(found, "info")$expectedLoss * nrow(group) / nrow(some)
    }
    if (before - total < 1e-4 * log2(ncol(draws))) break
    before <- total
  }
  particles
}

run <- function(n_particles, runs) {
  batch <- function() draws[sample(nrow(draws), 200), ]
  unlist(iterate(iterate(seeded(n_particles), batch, 10, runs), function() draws, 3, runs))
}

for (job in args[-(1:4)]) {
  parts <- as.integer(strsplit(job, ":")[[1]])
  set.seed(1)
  particles <- run(parts[1], parts[2])
  spent <- system.time(for (again in 1:5) run(parts[1], parts[2])) / 5
  cat(job, spent[["elapsed"]], particles, "\n")
}
