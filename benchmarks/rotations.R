# Times a GPArotation method, or stats::promax, on each draw, with its defaults, for rotations.py.
# Usage: Rscript rotations.R METHOD LOADINGS.bin N_DRAWS N_ITEMS N_FACTORS ROTATED.bin
suppressMessages(library(GPArotation))
args <- commandArgs(trailingOnly = TRUE)
rotate <- match.fun(args[1])
shape <- as.integer(args[3:5])
loadings <- array(readBin(args[2], "double", prod(shape)), rev(shape))
each <- function(draws) sapply(draws, function(s) t(rotate(t(loadings[, , s]))$loadings))
invisible(each(1:5)) # so that R has compiled it
seconds <- system.time(rotated <- each(seq_len(shape[1])))[["user.self"]]
writeBin(as.vector(rotated), args[6])
cat(seconds, "\n")
