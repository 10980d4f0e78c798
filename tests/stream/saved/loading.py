import lzma
from pathlib import Path

from windthrow import Detector

SAVED_DIRECTORY = Path(__file__).parent


def load_fixture(name, directory, **settings):
    (directory / name).write_bytes(lzma.decompress((SAVED_DIRECTORY / name).read_bytes()))
    return Detector.load(directory / name, **settings)
