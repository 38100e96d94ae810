"""The `epitomic` command."""
