"""Run student code in a confined process that holds no secrets."""
