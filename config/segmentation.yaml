# The segmentation node's defaults. Copy this file, change it, and launch with params_file:=.
/**:
  ros__parameters:
    # The topic of clouds or depth images, or several with commas between. `auto` finds the sensor's.
    topic: "auto"
    # A shipped model's name, or the path of a model file.
    model: "lidar-seg"
    # Where the network runs. `cuda` never falls back. (auto, cuda, cpu)
    device: "auto"
    # CPU cores for inference. (≥ 1, ≤ 256)
    threads: 2
    # Of the cloud subscription. `auto` matches the publishers, also those that appear later. (auto, reliable,
    # best_effort)
    reliability: "auto"
    # Frames that may wait for inference. Past that, the oldest is dropped. (≥ 1, ≤ 64)
    queue: 6
    # Seconds without a cloud after which a stream's tracks end. (> 0)
    input_timeout: 2.0
    # Configure and activate at start-up, without a lifecycle manager.
    autostart: true
    # For depth images. `auto` takes `camera_info` beside their topic.
    camera_info_topic: "auto"
    # Metres in one unit of the cloud: 0.001 for millimetres. (> 0)
    scale: 1.0
    # The cloud's axes when no pose is known: optical has z forward, body has x forward. (auto, optical, body)
    axes: "auto"
    # Degrees that the sensor looks down, when no pose is known. (≥ -90, ≤ 90)
    pitch: 0.0
    # Degrees that it rolls to its right, likewise. (≥ -180, ≤ 180)
    roll: 0.0
    # The tf frame, with z up, that windows are held in. `auto` takes odom, base_footprint or base_link, also
    # with a prefix, if tf links the cloud to one; `none` ignores poses.
    fixed_frame: "auto"
    # The sensor's tf frame, for clouds that come in another, such as odom. `auto` takes the only camera or
    # LiDAR in tf.
    sensor_frame: "auto"
    # The tf topic; static transforms come on its name plus `_static`. `auto` takes that of the nearest
    # namespace around the cloud topic.
    tf_topic: "auto"
    # A nav_msgs/Odometry topic. Its pose takes the place of the same in tf.
    odom_topic: ""
    # Seconds that a cloud waits for its pose, and an image for its CameraInfo. (≥ 0, ≤ 5)
    pose_timeout: 0.2
    # Seconds of missing frames that are filled, not started afresh. (> 0, ≤ 5)
    max_gap: 0.5
    # Points nearer to the sensor are ignored, in metres. (≥ 0)
    min_range: 0.0
    # Points farther from the sensor are ignored, in metres. Can change at run time. (> 0, ≤ 300)
    max_range: 300.0
    # Low corner of the box that is kept, in metres along the cloud's axes. Can change at run time.
    crop_min: [-300.0, -300.0, -300.0]
    # High corner of that box. Can change at run time.
    crop_max: [300.0, 300.0, 300.0]
    # A cloud with fewer valid points gets no result. (≥ 1)
    min_points: 200
    # Classes, with commas between, that `filtered_points` leaves out. Empty, it isn't published.
    drop_classes: ""
