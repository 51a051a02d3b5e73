"""Firetasks, the generation DAG and recovery. The only package that imports FireWorks and atomate."""
