project(
  'densest', 'c', 'cython',
  version: '0.1.0',
  meson_version: '>=1.5',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)

install_subdir('src/densest', install_dir: py.get_install_dir())
subdir('densest_c')
