"""`rules: careful`: a rewrite that does not break sentences. See docs/reference/rules.md."""
