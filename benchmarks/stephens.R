# Times label.switching's Stephens method, for alignment.py.
# Usage: Rscript stephens.R PROBABILITIES.bin N_DRAWS N_ITEMS N_COMPONENTS PERMUTATIONS.txt
suppressMessages(library(label.switching))
args <- commandArgs(trailingOnly = TRUE)
shape <- as.integer(args[2:4])
p <- aperm(array(readBin(args[1], "double", prod(shape)), rev(shape)))
seconds <- system.time(result <- stephens(p))[["elapsed"]]
write.table(result$permutations - 1, args[5], row.names = FALSE, col.names = FALSE)
cat(seconds, "\n")
