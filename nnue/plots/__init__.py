"""Pictures of runs, nets and data sets. Each module builds one matplotlib figure, and needs no display."""
