"""What a power cut would leave of a folder that real processes write to.

Only a sync makes a file's bytes safe, and only a sync of the folder its name. Mapped bits may reach the disk
at any moment. Between two syncs the safe part stays the same while bits and answers pile up, so the worst
moments for a cut are those just before each sync, and the end.
"""

import contextlib
import os
import secrets
import signal
import socket
import threading
from pathlib import Path
from typing import NamedTuple


class Cut(NamedTuple):
    before: str
    synced: dict
    """The bytes of each file, if nothing reached the disk unasked."""
    bits: dict
    """The `.bloom` files as they are in memory."""
    promised: frozenset

    def leave(self, folder, with_bits):
        folder.mkdir()
        for name, data in (self.synced | self.bits if with_bits else self.synced).items():
            (folder / name).write_bytes(data)
        return folder


class Disk(contextlib.ExitStack):
    def __init__(self, folder, library):
        super().__init__()
        folder.mkdir()
        self.folder, self.cuts, self.promised = folder, [], set()
        self.kills_at = None
        """A process that is about to sync a file whose name ends so is killed instead, once."""
        self._files, self._names, self._synced = {}, {}, {}
        self.env = {"LD_PRELOAD": str(library), "SYNCS_SOCKET": secrets.token_hex(8)}
        self._socket = self.enter_context(socket.socket(socket.AF_UNIX))
        self._socket.bind(f"\0{self.env['SYNCS_SOCKET']}".ljust(108, "\0"))
        self._socket.listen()
        watcher = threading.Thread(target=self._watch)
        watcher.start()
        self.callback(watcher.join)
        self.callback(self._socket.shutdown, socket.SHUT_RDWR)

    def cut(self, before="the end"):
        promised = frozenset(self.promised)
        synced = {name: self._synced.get(inode, b"") for name, inode in self._names.items()}
        bits = {name: self._read(inode) for name, inode in self._names.items() if name.endswith(".bloom")}
        self.cuts.append(Cut(before, synced, bits, promised))
        return self.cuts[-1]

    def _watch(self):
        while True:
            try:
                peer, _ = self._socket.accept()
            except OSError:
                return
            with peer, contextlib.suppress(FileNotFoundError):
                process, descriptor = map(int, peer.recv(64).split())
                self._sync(process, Path(f"/proc/{process}/fd/{descriptor}"))

    def _sync(self, process, link):
        path = link.readlink()
        if self.kills_at and path.name.endswith(self.kills_at):
            self.kills_at = None
            os.kill(process, signal.SIGKILL)
            return
        self.cut(f"sync {len(self.cuts)}, of {path.name}")
        if path == self.folder:
            self._names = {}
            for file in path.iterdir():
                if file.is_file() and not file.name.endswith("-shm"):
                    with contextlib.suppress(FileNotFoundError):
                        self._names[file.name] = self._hold(file)
        elif path.parent == self.folder:
            inode = self._hold(link)
            self._synced[inode] = self._read(inode)

    def _hold(self, path):
        """Keep a file open, so that it can be read after its name is gone, and no other gets its inode."""
        file = self.enter_context(path.open("rb"))
        inode = os.fstat(file.fileno()).st_ino
        self._files[inode] = file
        return inode

    def _read(self, inode):
        descriptor = self._files[inode].fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0)
