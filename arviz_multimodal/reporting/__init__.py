"""Tables of a result, and the choice of draws that tables and plots share."""
