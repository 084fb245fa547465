#!/usr/bin/env bash
# Unpacks Intel's offline GPU compiler (ocloc) and SPIRV-Tools from Debian testing into a folder of
# their own, and prints where the commands are. The builds in stable distributions predate the
# SPIR-V matrix and 2D block extensions. Nothing is installed, and root is not needed.
#
#   toolchain.sh [FOLDER [MORE_PACKAGES...]]
set -euo pipefail

home=${1:-${XDG_CACHE_HOME:-$HOME/.cache}/xe-toolchain}
more=("${@:2}")
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

fail() {
  echo "xe-toolchain: $1" >&2
  exit 1
}

download() {
  [[ $(uname -sm) == "Linux x86_64" ]] || fail "the packages are for x86-64 Linux"
  command -v apt-get >/dev/null && [[ -r $keyring ]] ||
    fail "this needs apt-get and $keyring (on Ubuntu: sudo apt install debian-archive-keyring)"
  local mirror work=$home/apt
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p) ||
    mirror=https://deb.debian.org/debian/
  rm -rf "$work"
  mkdir -p "$work"/{lists/partial,cache/archives/partial} "$home"/{root,bin}
  : >"$work/status"
  echo "deb [signed-by=$keyring] $mirror forky main" >"$work/sources.list"
  local apt=(
    apt-get -qq -oDir::Etc::SourceList="$work/sources.list" -oDir::Etc::SourceParts=/dev/null
    -oDir::State::Lists="$work/lists" -oDir::State::status="$work/status" -oDir::Cache="$work/cache"
    -oAPT::Sandbox::User="$(id -un)"
  )
  "${apt[@]}" update
  "${apt[@]}" install --download-only -y --no-install-recommends \
    intel-ocloc libigc2 libigc2-tools libigdfcl2 spirv-tools spirv-headers "${more[@]}"
  for package in "$work"/cache/archives/*.deb; do
    dpkg -x "$package" "$home/root"
  done
  rm -r "$work"
}

# Each program runs on the C library that was unpacked beside it.
wrap() {
  local libraries=$home/root/usr/lib/x86_64-linux-gnu name
  for program in "$home"/root/usr/bin/{spirv-{as,dis,link,opt,val},iga64,ocloc*}; do
    name=${program##*/}
    name=${name%%-[0-9]*}
    printf '#!/usr/bin/env bash\nexec %q --library-path %q %q "$@"\n' \
      "$libraries/ld-linux-x86-64.so.2" "$libraries" "$program" >"$home/bin/$name"
    chmod +x "$home/bin/$name"
  done
}

if [[ ! -x $home/bin/ocloc ]]; then
  download >&2
  wrap
fi
echo "$home/bin"
