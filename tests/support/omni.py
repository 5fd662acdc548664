"""Runs the real daemon and client."""
