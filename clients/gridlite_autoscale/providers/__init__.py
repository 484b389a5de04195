"""The ways to start and stop a host. `base.Provider` says what each must promise."""
