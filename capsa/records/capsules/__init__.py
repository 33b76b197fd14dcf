"""Capsules: reusable lessons that earn their status from recorded evidence."""
