"""Publishing to the Hugging Face Hub: cards, and one careful commit for each repo."""
