# From the root of the checkout: docker build --file deploy/Dockerfile --tag equiquant .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/equiquant \
    && /opt/equiquant/bin/pip install --no-cache-dir --constraint /source/requirements.lock "/source[postgres]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home equiquant \
    && install --directory --owner equiquant --group equiquant /var/lib/equiquant /var/cache/equiquant
COPY --from=build /opt/equiquant /opt/equiquant
USER 10001:10001
WORKDIR /var/lib/equiquant

# On these addresses the server refuses to start without TLS and a token, or --insecure.
# Its store is equiquant-data in the working folder, unless it is given another.
ENV PATH=/opt/equiquant/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/equiquant/numba \
    MPLCONFIGDIR=/var/cache/equiquant/matplotlib \
    EQUIQUANT_LISTEN=0.0.0.0:50061 \
    EQUIQUANT_HTTP=0.0.0.0:9461

# This serves CPUs of the builder's model. On any other the server compiles its own as it starts, at full speed too.
RUN python -c "from equiquant.warm import warm_up; warm_up()"

EXPOSE 50061 9461
ENTRYPOINT ["equiquant"]
CMD ["serve"]
