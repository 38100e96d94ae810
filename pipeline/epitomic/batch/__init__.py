"""Jobs over datasets: planning, resuming and clusters."""
