"""`mindport rules test` and `mindport rules check`."""
