"""`report`: one page with the verdict, the tables and figures, and a methods paragraph."""
