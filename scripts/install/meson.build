# What other projects' builds find: a pkg-config file and a CMake package.
has_own_runtime = runtime_link_args != []
built_runtime = dependency_libdir.replace(' ', '\\ ')
copied_runtime = copies_dependencies ? '${libdir}' / copies_folder : built_runtime

# Given the library target, Meson would list its private dependencies, so the flags are spelled out.
link_flags = ['-L${library_folder}', '-Wl,-rpath,${library_folder}', '-lsluice']
if has_own_runtime
  link_flags += ['${runtime_folder}/libstdc++.so.6', '-Wl,-rpath,${runtime_folder}']
endif
import('pkgconfig').generate(
  name: 'sluice',
  description: 'A deep-learning engine',
  version: meson.project_version(),
  libraries: [public_headers, link_flags, threads],
  extra_cflags: '-std=c++20',
  variables: {'library_folder': '${libdir}'},
  unescaped_variables: has_own_runtime ? {'runtime_folder': copied_runtime} : {},
  uninstalled_variables: {'library_folder': '${prefix}'},
  unescaped_uninstalled_variables: has_own_runtime ? {'runtime_folder': built_runtime} : {})

package_folder = library_folder / 'cmake/Sluice'
installed_runtime = copies_dependencies ? '${_sluice_libraries}' / copies_folder : dependency_libdir
foreach name : ['SluiceConfig.cmake', 'SluiceConfigVersion.cmake']
  configure_file(input: name + '.in', output: name, install_dir: package_folder, configuration: {
    'VERSION': meson.project_version(),
    'INTERFACE_VERSION': interface_version,
    'TO_HEADERS': fs.relative_to(get_option('prefix') / get_option('includedir'), package_folder),
    'RUNTIME': has_own_runtime ? installed_runtime / 'libstdc++.so.6' : '',
  })
endforeach

alias_target('installed', libsluice, image_module, mxnet_module, onnx_module, get_variable('cuda_module', []), get_variable('mpi_module', []),
  science_module, get_variable('installed_programs', []))
if copies_dependencies
  meson.add_install_script('copy_dependencies.py', fs.parent(dependency_libdir), get_option('libdir'), copies_folder)
endif
