slurmexamplesdir = $(examplesdir)/slurm
dist_slurmexamples_SCRIPTS = slurm/prolog slurm/epilog
