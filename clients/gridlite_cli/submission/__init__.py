"""What qsub, qrsh, qalter and their kin share: flags, default files and directives."""
