# `mkdocs build` writes the manual and the API reference to build/site. It needs the extra `docs`.
# scripts/mkdocs_hooks.py adds the README as the home page, and orders the pages as it links them.
site_name: gpugauss
site_dir: build/site
use_directory_urls: false # so that the site can be read without a server
strict: true
hooks: [scripts/mkdocs_hooks.py]
watch: [README.md, gpugauss]

validation:
  nav:
    omitted_files: ignore # source files that pages link to
  links:
    absolute_links: warn
    anchors: warn
    not_found: warn
    unrecognized_links: warn

theme:
  name: readthedocs
  navigation_depth: 3

markdown_extensions:
  - pymdownx.highlight:
      use_pygments: false # The theme highlights code itself.
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # as on GitHub

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [scripts/mkdocs_hooks.py:SharedText]
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            members_order: alphabetical
            merge_init_into_class: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false
            separate_signature: true
