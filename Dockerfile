# PostgreSQL's official image with sfopt installed and preloaded.
# This file is untested: no image has been built from it yet.

ARG PG_MAJOR=18

FROM postgres:$PG_MAJOR AS build
RUN apt-get update && \
    apt-get install -y --no-install-recommends gcc libc6-dev libicu-dev make "postgresql-server-dev-$PG_MAJOR"
WORKDIR /sfopt
COPY . .
RUN make -j"$(nproc)" install with_llvm=no DESTDIR=/staged PG_CONFIG="/usr/lib/postgresql/$PG_MAJOR/bin/pg_config"

FROM postgres:$PG_MAJOR
COPY --from=build /staged/usr /usr
COPY LICENSE /usr/share/doc/sfopt/copyright
CMD ["postgres", "-c", "shared_preload_libraries=sfopt"]
