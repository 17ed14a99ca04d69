# Times salso on one posterior, for partitions.py.
# Usage: Rscript partitions.R DRAWS.bin N_DRAWS N_ITEMS N_CORES JOB...
# A job is "psm" or LOSS:RUNS, such as "VI:16". Prints a line for each job: its name, the mean
# seconds, and any partition.
suppressMessages(library(salso))
args <- commandArgs(trailingOnly = TRUE)
shape <- as.integer(args[2:3])
cores <- as.integer(args[4])
draws <- matrix(readBin(args[1], "integer", prod(shape)), shape[1], byrow = TRUE) + 1L

run <- function(job) {
  if (job == "psm") {
    psm(draws, nCores = cores)
    return(integer())
  }
  parts <- strsplit(job, ":")[[1]]
  loss <- get(parts[1], asNamespace("salso"))()
  as.integer(suppressWarnings(salso(draws, loss, nRuns = as.integer(parts[2]), nCores = cores)))
}

invisible(suppressWarnings(salso(draws[1:2, 1:5], nCores = cores)))  # loads its code
for (job in args[-(1:4)]) {
  set.seed(1)
  start <- proc.time()
  partition <- run(job)
  repeats <- 1
  while ((proc.time() - start)[["elapsed"]] < 0.3) {  # the clock counts whole milliseconds
    run(job)
    repeats <- repeats + 1
  }
  spent <- (proc.time() - start) / repeats
  cat(job, spent[["elapsed"]], partition, "\n")
}
