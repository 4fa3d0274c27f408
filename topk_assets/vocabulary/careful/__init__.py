"""`rules: careful`: a rewrite that does not break sentences. docs/rules.md has each rule."""
