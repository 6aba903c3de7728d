"""The HDF5 archive and its journal."""
