# Times salso on one posterior, for partitions.py.
# Usage: Rscript partitions.R DRAWS.bin N_DRAWS N_ITEMS N_CORES JOB...
# A job is "psm" or LOSS:RUNS, such as "VI:16". Prints one JSON object per job.
suppressMessages(library(salso))
args <- commandArgs(trailingOnly = TRUE)
shape <- as.integer(args[2:3])
cores <- as.integer(args[4])
draws <- matrix(readBin(args[1], "integer", prod(shape)), shape[1], byrow = TRUE) + 1L

for (job in args[-(1:4)]) {
  set.seed(1)
  result <- list(job = job)
  if (job == "psm") {
    result$seconds <- system.time(psm(draws, nCores = cores))[["elapsed"]]
  } else {
    parts <- strsplit(job, ":")[[1]]
    loss <- get(parts[1], asNamespace("salso"))()
    result$seconds <- system.time(
      estimate <- suppressWarnings(salso(draws, loss, nRuns = as.integer(parts[2]), nCores = cores))
    )[["elapsed"]]
    result$partition <- as.integer(estimate)
  }
  cat(jsonlite::toJSON(result, auto_unbox = TRUE, digits = NA), "\n")
}
