"""The trusted side: one submission in, one result out."""
