"""`rules: careful`, the default: a word is deleted only where the sentence stays sound."""
