"""The steps from an analysed tree to the converted one. Each takes the last one's tree and gives the next."""
