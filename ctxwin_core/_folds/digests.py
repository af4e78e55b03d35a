"""Digests of a history, by which any process finds what was made from these very messages."""

from __future__ import annotations

from .._ledger import Ledger

SHORT = 12
"""Hex digits of a message's own digest."""


def digest_of(*parts: object) -> str:
    from hashlib import blake2b

    return blake2b("\0".join(map(str, parts)).encode(errors="surrogatepass"), digest_size=16).hexdigest()


class Digests:
    def __init__(self) -> None:
        self.own: list[str] = []
        self.chain = [""]
        """For each length, a digest of all the messages up to it."""

    def extend(self, ledger: Ledger) -> None:
        for at in range(len(self.own), len(ledger)):
            notes = ledger.old_notes[at].remembered if at in ledger.old_notes else ()
            said = (ledger.by_user[at], ledger.names[at], ledger.words[at], ledger.outputs[at])
            # Nothing is made from a message that expires, so nothing is lost when it does.
            own = digest_of(ledger.deadlines[at]) if at in ledger.deadlines else digest_of(*said)
            self.own.append(own[:SHORT])
            self.chain.append(digest_of(self.chain[-1], own, *notes))

    def truncate(self, length: int) -> None:
        del self.own[length:], self.chain[length + 1 :]
