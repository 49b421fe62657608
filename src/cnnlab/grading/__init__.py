"""Grade a class: decide what is due, run the job in parallel, and write the results."""
