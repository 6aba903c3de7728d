"""The reference to every key of a study file, generated from the signatures and docstrings that check them.

`python -m neptune_uq.study.reference > docs/study-file.md` writes the manual's page.
"""
