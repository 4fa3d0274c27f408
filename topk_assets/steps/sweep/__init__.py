"""`sweep`: what each k and max_unk would keep."""
