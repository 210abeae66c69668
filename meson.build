project(
  'densest', 'c', 'cython',
  version: '0.1.0',
  meson_version: '>=1.5',
  # Free-threaded Python has no limited API, so only the builds that want an abi3 wheel ask for it.
  default_options: ['buildtype=release', 'c_std=gnu11', 'python.allow_limited_api=false'],
)

py = import('python').find_installation(pure: false)

install_subdir('src/densest', install_dir: py.get_install_dir(), install_tag: 'python-runtime')
subdir('densest_c')
