"""Builds everything under `toolbudget/ranking/data` but the glossary. docs/model-card.md has the method."""
