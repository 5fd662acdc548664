"""Redaction: finding a secret in everything that omni stores, and replacing it with a mark.

Many functions here take the request's `erase` flag. Without it, they only report what they find.
"""
