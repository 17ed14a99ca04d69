"""What relabelling and loading alignment share: the loop, the solver and the transform."""
