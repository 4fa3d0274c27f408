"""Facts about English that both rule sets use."""


def word_set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


SYMBOLS = frozenset(".,;:!?'\"()[]-–—…/%$£€“”‘’")
PRONOUN_FORMS = {
    "i": ("me", "my", "mine", "myself"),
    "you": ("your", "yours", "yourself", "yourselves"),
    "he": ("him", "his", "himself"),
    "she": ("her", "hers", "herself"),
    "it": ("its", "itself"),
    "we": ("us", "our", "ours", "ourselves"),
    "they": ("them", "their", "theirs", "themselves"),
}
