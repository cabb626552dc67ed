FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY . .
RUN python -m venv /opt/urlseen && /opt/urlseen/bin/pip install --no-cache-dir --constraint constraints.txt '.[all,demo]'
# The extensions are optional to pip, and without them the image would be many times slower.
RUN /opt/urlseen/bin/python -P -c "import urlseen_bloom._kernel, urlseen.urls.rules._plain, urlseen.urls.texts._texts, urlseen.pages._kernel"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/urlseen /opt/urlseen
RUN useradd --uid 10001 urlseen && install --directory --owner urlseen --mode 700 /data
COPY crawler_demo /app/crawler_demo
WORKDIR /app
USER 10001
ENV PATH=/opt/urlseen/bin:$PATH
ENV URLSEEN_HOST=0.0.0.0
ENV URLSEEN_PORT=8080
ENV URLSEEN_STORE=/data/filters
ENV URLSEEN_SNAPSHOT_DIR=/data/snapshots
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['URLSEEN_PORT'])); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["urlseen"]
CMD ["serve"]
