# The parts of the module for GIF, TIFF and WebP. The root file links them, which puts it beside the library.
tiff = dependency('libtiff-4', version: '>=4.5', include_type: 'system')
# giflib has no pkg-config file, so it is looked for beside libtiff too.
gif = cpp.find_library('gif', dirs: tiff.get_variable('libdir'))
image_libraries = [gif, tiff, dependency('libwebpdemux', include_type: 'system')]

image_module_sources = files('decoders.cpp', 'gif.cpp', 'tiff.cpp', 'webp.cpp')
