# Publishes the image, the chart and the CLI for a tag such as v0.2.0. It passes actionlint, and has never run.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    # The CLI runs on this release's glibc and on every later one.
    runs-on: ubuntu-22.04
    timeout-minutes: 45
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: |
          rustup toolchain install 1.95.0 --profile minimal
          rustup default 1.95.0
      - name: Build
        shell: bash
        run: |
          version=${GITHUB_REF_NAME#v} image=ghcr.io/${GITHUB_REPOSITORY,,}
          mkdir dist
          hack/image "$image:$version" dist/image.tar
          test "$(target/release/bindery --version)" = "bindery $version"
          grep -qx "appVersion: $version" config/chart/Chart.yaml
          sed -i "s|repository: bindery|repository: $image|" config/chart/values.yaml
          helm package config/chart --destination dist
          tar -czf dist/bindery-linux-amd64.tar.gz LICENSE -C target/release bindery
          cd dist && sha256sum bindery-* >SHA256SUMS
      - name: Publish
        shell: bash
        run: |
          version=${GITHUB_REF_NAME#v} image=ghcr.io/${GITHUB_REPOSITORY,,}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker load --input dist/image.tar
          docker push "$image:$version"
          helm push "dist/bindery-$version.tgz" "oci://$image/charts"
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md." dist/bindery-* dist/SHA256SUMS
