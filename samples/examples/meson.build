# Each example is built with the public headers alone, and installed as source.
examples = {}
foreach name : ['graph_network', 'image_classifier', 'physics_informed', 'recommender', 'transformer', 'unet']
  examples += {name: executable(name, name + '.cpp', dependencies: sluice, override_options: ['optimization=0'])}
  install_data(name + '.cpp', install_dir: data_folder / 'examples')
endforeach
