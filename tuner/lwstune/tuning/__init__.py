"""The parent's side of tuning one problem: its builds, its trials and its final round."""
