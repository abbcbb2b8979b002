# docs/install.md says how to cut a release, and `scripts/matrix release` tries one.
version: 2
project_name: gormflake

before:
  hooks:
    - scripts/release-files

builds:
  - main: ./cmd/gormflake
    env:
      - CGO_ENABLED=0
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    # go.mod holds the oldest dependencies that work, for the sake of those who import the library.
    flags: [-trimpath, -modfile=scripts/newest.mod]
    ldflags:
      - -s -w -X main.release=v{{ .Version }}
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - LICENSE
      - README.md
      - src: build/THIRD_PARTY_LICENSES
        strip_parent: true
      - src: build/completions/*
        dst: completions

checksum:
  name_template: checksums.txt
  algorithm: sha256

git:
  # The nested module's tags are no releases of the command.
  ignore_tags:
    - cmd/*

release:
  github: {owner: gormflake, name: gormflake}
  draft: true
  prerelease: auto
