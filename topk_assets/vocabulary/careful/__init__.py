"""`rules: careful`, the default, which breaks no sentence. See docs/reference/rules.md."""
