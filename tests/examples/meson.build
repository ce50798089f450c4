if not have_samples
  subdir_done()
endif

# Each example trains for fewer epochs or steps than by default, and must beat its baseline by this ratio.
learns = find_program('learns.py')
foreach name, run : {
  'graph_network': {'length': '40', 'ratio': '1.5'},
  'image_classifier': {'length': '1', 'ratio': '6'},
  'physics_informed': {'length': '200', 'ratio': '0.01'},
  'recommender': {'length': '4', 'ratio': '0.6'},
  'transformer': {'length': '500', 'ratio': '0.7'},
  'unet': {'length': '3', 'ratio': '1.7'},
}
  test('example_' + name, learns, args: [run['ratio'], examples[name], run['length']], timeout: 300)
endforeach
