"""Where and when something has come free, so that a job which did not fit is only tried there."""


class Openings:
    def __init__(self) -> None:
        self.count = 0
        self._everywhere_at = 0
        # By host, its last opening. The latest comes last.
        self._hosts: dict[str, int] = {}

    def note(self, host: str | None) -> None:
        self.count += 1
        if host is None:
            self._everywhere_at = self.count
        else:
            self._hosts.pop(host, None)
            self._hosts[host] = self.count

    def hosts_since(self, count: int, most: int) -> list[str] | None:
        """None if it could be anywhere, or there are more than `most`."""
        if count < self._everywhere_at:
            return None
        found: list[str] = []
        for host, opened_at in reversed(self._hosts.items()):
            if opened_at <= count:
                break
            if len(found) == most:
                return None
            found.append(host)
        return found
