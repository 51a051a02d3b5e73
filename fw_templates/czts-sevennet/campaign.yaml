# Cation disorder in Cu2ZnSnS4. The energies are those of the SevenNet potential, not DFT.
# Needs: pip install '.[sevenn]' in the checkout
name: czts
seed: 1
lattice:
  structure: {formula: ZnS, prototype: zincblende, a: 5.43}
  sites:
    Zn: {Cu: 2, Zn: 1, Sn: 1}   # the sulfur sites are fixed
  max_atoms: 32
clusters: {cutoffs: [8.0, 5.5, 4.0]}   # longest edge of pairs, triplets and quadruplets, in Å
# scheme: buss                         # the published scheme, in place of the default
relax:
  engine: sevennet
  arguments: {model: 7net-l3i5}
stop: {max_generations: 10}
