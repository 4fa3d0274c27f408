"""Words that can stand in for others: the tables, and the rules that apply them."""
