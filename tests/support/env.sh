# shellcheck shell=bash
# Set-up for the scripts that run real clients, peers and linters. Source it.
# Whatever it downloads stays in $cache, outside the checkout.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gangway
export LC_ALL=C.UTF-8 PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$root/tests/support

# Prints the bin folder of a Python environment with these requirements.
python_env() {
  local env
  env=$cache/python/$(cksum <"$1" | cut -d' ' -f1)
  if [[ ! -e $env/complete ]]; then
    python3 -m venv --clear "$env" &&
      "$env/bin/pip" install --quiet --disable-pip-version-check -r "$1" >&2 &&
      touch "$env/complete" || return
  fi
  echo "$env/bin"
}

# Prints the path of GROUP:ARTIFACT:VERSION[:CLASSIFIER], from Maven Central.
maven_jar() {
  local group artifact version classifier jar
  IFS=: read -r group artifact version classifier <<<"$1"
  jar=$cache/jars/$artifact-$version${classifier:+-$classifier}.jar
  if [[ ! -e $jar ]]; then
    mvn --quiet --batch-mode dependency:copy -DoutputDirectory="$cache/jars" \
      -Dartifact="$group:$artifact:$version:jar${classifier:+:$classifier}" >&2 || return
  fi
  echo "$jar"
}

drill_driver() {
  maven_jar "org.apache.drill.exec:drill-jdbc-all:$1"
}

# Sets $drivers to these jars, or without any, to the drivers that a registry has.
# shellcheck disable=SC2034 # The caller reads it.
need_drivers() {
  drivers=("$@")
  if (($# == 0)); then
    drivers[0]=$(drill_driver 1.22.0)
    drivers[1]=$(drill_driver 1.21.2)
  fi
}

# Builds the server with this cargo profile, unless SERVER_BIN names one.
need_server() {
  SERVER_BIN=${SERVER_BIN:-$(
    cargo build --manifest-path "$root/Cargo.toml" --profile "$1" \
      --message-format json-render-diagnostics |
      sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
  )}
  export SERVER_BIN
}

# Makes $work, a folder that lasts as long as the script.
need_work_folder() {
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
}

compile_java() {
  javac -Xlint:all -Werror -d "$work/classes" "$@"
}
