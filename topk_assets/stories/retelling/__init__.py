"""Retelling stories inside a lexicon with a language model.

`requests.py` says what is asked, `verdicts.py` which replies are kept, and `replies.py` stores
them. They come from a server (`server.py`) or from batch files (`batches.py`).
"""
